package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/wire/httpconn"
	"github.com/leasesoak/leasesoak/internal/wire/templated"
)

// request is a parsed [Call].
type request struct {
	method      string
	path, query templated.Template
	headers     []header
	body        templated.Template
	isForm      bool
}

type header struct {
	name  string
	value templated.Template
}

var requestLine = regexp.MustCompile(`^\s*([A-Za-z]+)\s+(/[!-~]*)\s*$`)

func parseRequest(name templated.Name, call *Call, common map[string]string) (*request, error) {
	line := requestLine.FindStringSubmatch(call.Request)
	if line == nil || strings.Contains(line[2], "#") {
		return nil, errors.New(`request: write a method and a URL-encoded path, as in "POST /jobs/{id}/renew"`)
	}
	var firstErr error
	parse := func(field, text string) templated.Template {
		template, err := templated.Parse(name, text)
		if err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", field, err))
		}
		return template
	}
	path, query, _ := strings.Cut(line[2], "?")
	r := &request{method: strings.ToUpper(line[1]), path: parse("request", path), query: parse("request", query)}
	headers, err := ownHeaders(call, common)
	for _, key := range slices.Sorted(maps.Keys(headers)) {
		r.headers = append(r.headers, header{key, parse("headers."+key, headers[key])})
	}
	contentType := strings.ToLower(cmp.Or(headers["Content-Type"], common["Content-Type"]))
	r.isForm = strings.HasPrefix(contentType, "application/x-www-form-urlencoded")
	if body := strings.TrimSpace(call.Body); body != "" {
		if r.body = parse("body", body); firstErr == nil && !r.isForm {
			firstErr = checkJSON(r.body)
		}
	}
	return r, cmp.Or(err, firstErr)
}

// ownHeaders returns the headers that a call adds to the common ones.
func ownHeaders(call *Call, common map[string]string) (map[string]string, error) {
	headers := map[string]string{"Accept": "application/json", "X-Request-Id": "{request}"}
	if call.Body != "" {
		headers["Content-Type"] = "application/json"
	}
	for key := range common {
		delete(headers, key)
	}
	for key, value := range call.Headers {
		key, value = http.CanonicalHeaderKey(key), strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("headers: a name or value is not valid in HTTP")
		}
		if _, taken := common[key]; taken || key == "Host" || key == "Content-Length" || key == "Transfer-Encoding" {
			return nil, fmt.Errorf("headers: %s is already set for every request", key)
		}
		headers[key] = value
	}
	return headers, nil
}

func (r *request) templates() []templated.Template {
	all := []templated.Template{r.path, r.query, r.body}
	for _, h := range r.headers {
		all = append(all, h.value)
	}
	return all
}

// secrets returns the values of the headers and query parameters that are named like secrets.
func (r *request) secrets() []string {
	found := templated.SecretsIn("?" + r.query.Fill(&templated.Values{}, nil))
	for _, h := range r.headers {
		if secrets.IsName(h.name) {
			found = append(found, h.value.Fill(&templated.Values{}, nil))
		}
	}
	return found
}

// fill makes the request below base, which is the path and query of the target's URL.
func (r *request) fill(base string, values *templated.Values) (httpconn.Request, error) {
	filled := httpconn.Request{Method: r.method, Limit: templated.MaxReply}
	path := r.path.Fill(values, url.PathEscape)
	// No escaping keeps a server from resolving these.
	if segments := path + "/"; strings.Contains(segments, "/../") || strings.Contains(segments, "/./") {
		return filled, fmt.Errorf("%w: an id or token of dots alone cannot go in a path", fabric.ErrFailed)
	}
	basePath, baseQuery, _ := strings.Cut(base, "?")
	filled.Path = strings.TrimSuffix(basePath, "/") + path
	if query := strings.Trim(baseQuery+"&"+r.query.Fill(values, url.QueryEscape), "&"); query != "" {
		filled.Path += "?" + query
	}
	for _, h := range r.headers {
		value := h.value.Fill(values, nil)
		if !httpguts.ValidHeaderFieldValue(value) {
			return filled, fmt.Errorf("%w: a value with a control character cannot go in header %s", fabric.ErrFailed, h.name)
		}
		filled.Headers = append(filled.Headers, h.name+": "+value+"\r\n"...)
	}
	if r.isForm {
		filled.Body = []byte(r.body.Fill(values, url.QueryEscape))
	} else {
		filled.Body = fillJSON(r.body, values)
	}
	return filled, nil
}
