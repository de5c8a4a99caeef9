package gateway

import (
	"bytes"
	"io"
	"net/http"
)

// maxReplayBytes is the budget usage above which no request body is buffered for a resend.
const maxReplayBytes = maxBufferedBytes / 2

// sendWithSecret adds the secret of x.key to request. If the server answers 401
// and the secret can be renewed, it renews it and resends the request once: the
// client holds only a placeholder, so it cannot recover by itself.
func (x *exchange) sendWithSecret(request *http.Request) (*http.Response, error) {
	ctx, source := request.Context(), x.key.secret
	reserved := x.budget.newReservation()
	defer reserved.release()
	// A body of unknown length may be a stream that waits for the response, so it is never buffered.
	replayable := source.Renew != nil && request.ContentLength >= 0 && request.ContentLength <= maxReplayBytes &&
		reserved.resizeWithin(int(request.ContentLength), maxReplayBytes)
	var body []byte
	if replayable && request.ContentLength > 0 {
		body = make([]byte, request.ContentLength)
		if _, err := io.ReadFull(request.Body, body); err != nil {
			return nil, err
		}
	}
	sendAttempt := func(secret string) (*http.Response, error) {
		attempt := request.Clone(ctx)
		if body != nil {
			attempt.Body = io.NopCloser(bytes.NewReader(body))
		}
		x.key.addTo(attempt, x.shown, secret)
		return x.sendUpstream(attempt)
	}

	secret, err := x.key.checkSecret(source.Get(ctx))
	if err != nil {
		return nil, err
	}
	response, err := sendAttempt(secret)
	if err != nil || response.StatusCode != http.StatusUnauthorized || source.Renew == nil {
		return response, err
	}
	renewed, err := x.key.checkSecret(source.Renew(ctx, secret))
	if err == nil && (renewed == secret || !replayable) {
		return response, nil
	}
	response.Body.Close()
	if err != nil {
		return nil, err
	}
	return sendAttempt(renewed)
}
