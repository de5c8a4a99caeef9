package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"

	"agentbox/launcher/gateway/mask"
	"agentbox/launcher/gateway/outbound"
	"agentbox/launcher/gateway/push"
)

// exchange is one request that the gateway can read, and its reply.
type exchange struct {
	*Gateway
	rules   *policy
	target  target
	secure  bool
	request *http.Request

	// key is the credential that the request gets, if any, and shown is how the box presented it.
	key     *key
	shown   presentation
	updates []push.Update
}

func (x *exchange) serve(w http.ResponseWriter) {
	defer x.requests.Add(-1)
	if x.requests.Add(1) > maxConnections {
		x.refuse(w, failure(fmt.Errorf("the box has over %d requests in flight", maxConnections)))
		return
	}
	reserved := x.budget.newReservation()
	defer reserved.release()
	if !reserved.resize(x.estimateBufferedBytes()) {
		x.refuse(w, failure(errBudgetExhausted))
		return
	}
	refused := x.rules.decide(x.target, x.request)
	if refused == nil {
		refused = x.chooseKey()
	}
	if refused == nil && isPush(x.request) {
		x.servePush(w)
		return
	}
	if refused == nil {
		refused = x.guardForge()
	}
	if refused != nil {
		x.refuse(w, refused)
		return
	}
	x.forward(w)
}

// estimateBufferedBytes is the size of the parsed head, and of a body that guardForge reads whole.
func (x *exchange) estimateBufferedBytes() int {
	const fieldOverhead = 32 // as in RFC 7541, section 4.1
	size := len(x.request.Method) + len(x.request.Host) + len(x.request.RequestURI)
	for name, values := range x.request.Header {
		for _, value := range values {
			size += len(name) + len(value) + fieldOverhead
		}
	}
	if !isGraphQLCall(x.request) || !x.rules.isForge(x.target.name) {
		return size
	}
	if length := x.request.ContentLength; length >= 0 {
		return size + int(min(length, maxGraphQL))
	}
	return size + maxGraphQL
}

func (x *exchange) refuse(w http.ResponseWriter, why *refusal) {
	why.reason = x.mask().Text(why.reason) // an error can quote the server
	x.note(why.event(x.target))
	why.write(w, x.target)
}

// note leaves the query out, as signed URLs keep their secrets there.
func (x *exchange) note(event Event) {
	event.Host, event.Port = string(x.target.name), x.target.port
	event.Method, event.Path, event.Push = x.request.Method, x.request.URL.EscapedPath(), x.updates
	if x.key != nil && event.Verdict == Allowed {
		event.Credential = x.key.label()
	}
	x.journal.add(event)
}

func (x *exchange) forward(w http.ResponseWriter) {
	if !isWebSocket(x.request) {
		x.request.Header.Del("Upgrade") // what followed another upgrade could not be judged
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so already
	buffer := replyBuffer{size: defaultBufferSize, reserved: x.budget.newReservation()}
	defer buffer.reserved.release()
	var proxy httputil.ReverseProxy
	proxy = httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = x.outsideURL(r.In.URL)
			r.Out.Trailer = nil // they could hold what the headers were checked for
		},
		Transport:     x,
		FlushInterval: -1,
		BufferPool:    &buffer,
		ErrorLog:      silentLog(),
		ModifyResponse: func(reply *http.Response) error {
			if err := x.mask().Reply(reply); err != nil {
				return err
			}
			if _, typed := reply.Header["Content-Type"]; !typed {
				w.Header()["Content-Type"] = nil // or net/http would guess one
			}
			if reply.ContentLength == 0 {
				proxy.FlushInterval = 0 // a gRPC error is a head that ends its stream
			}
			if reply.ContentLength >= 0 {
				buffer.size = int(min(max(reply.ContentLength, 1), maxBufferSize))
			}
			x.note(Event{Verdict: Allowed, Status: reply.StatusCode})
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			if request.Context().Err() != nil {
				x.note(Event{Verdict: Allowed, Reason: "the client left before the reply"})
				panic(http.ErrAbortHandler)
			}
			x.refuse(w, failure(err))
		},
	}
	proxy.ServeHTTP(withoutHints{w}, x.request)
}

func (x *exchange) outsideURL(asked *url.URL) *url.URL {
	outside := &url.URL{Scheme: "http", Host: string(x.target.name), Path: asked.Path, RawPath: asked.RawPath, RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
	usual := uint16(portHTTP)
	if x.secure {
		outside.Scheme, usual = "https", portHTTPS
	}
	if x.target.port != usual {
		outside.Host += ":" + x.target.portText()
	}
	return outside
}

// RoundTrip sends a request to the target, with the secret. It follows no redirect.
func (x *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	if len(x.mask()) > 0 || x.key != nil {
		// A compressed echo of a secret could not be masked.
		request.Header.Set("Accept-Encoding", "identity")
		request.Header.Del("Sec-Websocket-Extensions")
	}
	if x.key == nil {
		return x.sendUpstream(request)
	}
	response, err := x.sendWithSecret(request)
	if err == nil {
		err = x.filterResponse(response)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

// sendUpstream sends a request to the target, or to the base URL that a credential has for it.
func (x *exchange) sendUpstream(request *http.Request) (*http.Response, error) {
	for _, key := range x.keysFor(x.target) {
		if key.upstream != nil {
			if _, plain := plainPath(request.URL); !plain {
				return nil, errors.New("the path is ambiguous")
			}
			(&httputil.ProxyRequest{Out: request}).SetURL(key.upstream)
			if key.upstream.Scheme == "http" {
				request.ProtoMajor, request.ProtoMinor = 1, 1 // without TLS, nothing says that the server has HTTP/2
			}
			return x.trusted.RoundTrip(request)
		}
	}
	return x.web.RoundTrip(request)
}

// mask holds what must not come back from the target.
func (x *exchange) mask() (secrets mask.Set) {
	for _, key := range x.keysFor(x.target) {
		secrets = append(secrets, key.spellings()...)
	}
	if !x.secure { // the host's proxy may answer, with an error page that quotes the request
		proxy, _ := x.dialer.Proxy(x.outsideURL(x.request.URL))
		if token := outbound.ProxyToken(proxy); token != "" {
			secrets = append(secrets, []byte(token))
		}
	}
	return secrets
}

const (
	defaultBufferSize = 32 << 10
	maxBufferSize     = 128 << 10
)

// replyBuffer provides the buffer that one reply is copied through. A large buffer costs HTTP/2 less.
type replyBuffer struct {
	size     int
	reserved *reservation
}

func (b *replyBuffer) Get() []byte { return b.reserved.allocateCopyBuffer(b.size) }
func (*replyBuffer) Put([]byte)    {}

// withoutHints empties the headers of 1xx replies, which bypass ModifyResponse.
type withoutHints struct{ http.ResponseWriter }

func (w withoutHints) WriteHeader(status int) {
	if status < http.StatusOK {
		clear(w.Header())
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w withoutHints) Unwrap() http.ResponseWriter { return w.ResponseWriter }
