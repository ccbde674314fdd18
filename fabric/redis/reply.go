package redis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// read says what a script's reply proves. Lua's false arrives as nil, and true as 1.
func (s Call) read(op fabric.Op, reply any, held fabric.Lease) (fabric.Answer, error) {
	elements, isArray := reply.([]any)
	if !isArray {
		elements = []any{reply}
	}
	flag := slices.Index(s.Returns, "ok")
	flagged := flag >= 0 && flag < len(elements)
	var doubt string
	switch {
	case slices.ContainsFunc(elements, isError):
		doubt = "holds an error"
	// A create may well return nothing, or the 0 of an HSET.
	case flagged && isNo(elements[flag]), saysNo(reply) && (op != fabric.OpCreate || flag >= 0):
		return fabric.Answer{}, fmt.Errorf("%w: the script returned %s", driverkit.Denial(op), quote(reply))
	case flag >= 0 && (!flagged || !isYes(elements[flag], held)),
		flag < 0 && len(elements) > 0 && isNegative(elements[0]),
		flag < 0 && op != fabric.OpCreate && s.mayLeadWithNo(elements),
		len(s.Returns) == 0 && op != fabric.OpCreate && !isYes(elements[0], held):
		doubt = "is neither a yes nor a no; return 1 or 0"
	default:
		answer, err := s.answer(elements)
		if err == nil && op == fabric.OpClaimNext && len(elements) == 1 && answer.Task.Key == (fabric.Key{}) {
			doubt = "is not a {key} that create stored"
		} else if err != nil {
			doubt = err.Error()
		} else {
			return answer, nil
		}
	}
	return fabric.Answer{}, fmt.Errorf("the script returned %s, which %s", quote(reply), doubt)
}

// saysNo reports whether a reply is nil, 0, or an array with nothing else in it.
func saysNo(reply any) bool {
	elements, isArray := reply.([]any)
	if !isArray {
		return isNo(reply)
	}
	return !slices.ContainsFunc(elements, func(element any) bool { return element != nil }) || len(elements) == 1 && isNo(elements[0])
}

// readUnique reads the reply to a create that has a unique value. A queue answers a
// duplicate with a no, or with the task that it already has.
func (s Call) readUnique(reply any, key fabric.Key) (fabric.Answer, error) {
	answer, err := s.read(fabric.OpCreate, reply, fabric.Lease{Task: fabric.Task{Key: key}})
	if stored := fabric.ParseKey(answer.Task.ID); saysNo(reply) || err == nil && !slices.Contains([]fabric.Key{{}, key}, cmp.Or(answer.Task.Key, stored)) {
		return fabric.Answer{}, fmt.Errorf("%w: the script returned %s", fabric.ErrRefused, quote(reply))
	}
	return answer, err
}

// mayLeadWithNo finds a reply such as {0, "stale"}. Its 0 is only a value if Returns
// takes it for an id or a token, or skips it on the way to something that it names.
func (s Call) mayLeadWithNo(elements []any) bool {
	namesNothing := !slices.ContainsFunc(s.Returns, func(name string) bool { return name != "_" })
	return isNo(elements[0]) && (namesNothing || s.Returns[0] == "key")
}

func isNo(element any) bool { return element == nil || element == int64(0) }

// isYes reports whether a script answered with a positive number, "OK", or the task or
// token that it was given.
func isYes(element any, held fabric.Lease) bool {
	if number, is := element.(int64); is {
		return number > 0
	}
	text := textOf(element)
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return number > 0
	}
	return strings.EqualFold(text, "ok") || text != "" && slices.Contains([]string{held.Task.ID, held.Task.Key.String(), held.Token}, text)
}

func textOf(element any) string {
	if text, is := element.(string); is {
		return text
	}
	return fmt.Sprint(element)
}

// isNegative finds the usual form of a script's own error codes.
func isNegative(element any) bool {
	number, is := element.(int64)
	return is && number < 0
}

// isError finds what redis.pcall returns for a command that failed.
func isError(element any) bool {
	_, is := element.(error)
	return is
}

func (s Call) answer(elements []any) (fabric.Answer, error) {
	if len(s.Returns) == 0 {
		return fabric.Answer{}, nil
	}
	named := map[string]string{}
	for i, name := range s.Returns[:min(len(s.Returns), len(elements))] {
		if elements[i] != nil {
			named[name] = textOf(elements[i])
		}
	}
	for _, name := range []string{"id", "key", "token", "status"} {
		if s.returns(name) && named[name] == "" {
			return fabric.Answer{}, fmt.Errorf("has no %s, though returns is [%s]", name, strings.Join(s.Returns, ", "))
		}
	}
	answer := fabric.Answer{
		Task:  fabric.Task{ID: cmp.Or(named["id"], named["key"]), Key: fabric.ParseKey(named["key"])},
		Token: named["token"],
	}
	if err := answer.Status.UnmarshalText([]byte(named["status"])); err != nil {
		return fabric.Answer{}, fmt.Errorf("has a wrong status: %w", err)
	}
	if answer.Status == fabric.StatusClaimed {
		answer.Holder = named["holder"]
	}
	return answer, nil
}

// quote writes the start of a reply as Lua would.
func quote(reply any) string {
	const mostElements, mostCharacters = 6, 80
	switch reply := reply.(type) {
	case nil:
		return "nil"
	case string:
		return fmt.Sprintf("%.*q", mostCharacters, reply)
	case []any:
		var words []string
		for _, element := range reply[:min(mostElements, len(reply))] {
			words = append(words, quote(element))
		}
		return "{" + strings.Join(words, ", ") + "}"
	}
	return fmt.Sprint(reply)
}
