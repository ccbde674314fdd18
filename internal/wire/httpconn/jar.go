package httpconn

import (
	"net/http"
	"slices"
	"time"
)

const maxCookies = 32

// jar holds one agent's cookies. An agent talks to one endpoint, so a cookie's
// domain and path are not looked at.
type jar []cookie

type cookie struct{ name, value string }

func (j *jar) update(header *header) {
	for line := range header.values("Set-Cookie") {
		set, err := http.ParseSetCookie(string(line))
		if err != nil {
			continue
		}
		*j = slices.DeleteFunc(*j, func(old cookie) bool { return old.name == set.Name })
		expired := set.MaxAge < 0 || (set.MaxAge == 0 && !set.Expires.IsZero() && set.Expires.Before(time.Now()))
		if set.Quoted {
			set.Value = `"` + set.Value + `"`
		}
		if !expired && len(*j) < maxCookies {
			*j = append(*j, cookie{set.Name, set.Value})
		}
	}
}

func (j jar) appendHeader(out []byte) []byte {
	if len(j) == 0 {
		return out
	}
	separator := "Cookie: "
	for _, held := range j {
		out = append(append(append(append(out, separator...), held.name...), '='), held.value...)
		separator = "; "
	}
	return append(out, "\r\n"...)
}
