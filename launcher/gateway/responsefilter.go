package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"agentbox/launcher/disk"
	"agentbox/profiles"
)

const maxFilteredBytes = 8 << 20

// ResponseFilter rewrites the body of each 200 response to the requests that
// Route covers and that get a credential. If Rewrite fails, so does the request.
type ResponseFilter struct {
	Route   profiles.Route
	Rewrite func(body []byte) ([]byte, error)
}

func (x *exchange) filterResponse(response *http.Response) error {
	for _, filter := range x.responseFilters {
		if response.StatusCode != http.StatusOK || !filter.Route.Host.Matches(x.target.name, x.target.port) || !admits(filter.Route, x.request) {
			continue
		}
		body, err := disk.ReadAll(response.Body, maxFilteredBytes)
		response.Body.Close()
		if err == nil {
			body, err = filter.Rewrite(body)
		}
		if err != nil {
			return fmt.Errorf("cannot check the response to %s: %w", x.request.URL.Path, err)
		}
		response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		response.Header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	return nil
}
