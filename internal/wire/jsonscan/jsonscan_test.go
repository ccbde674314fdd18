package jsonscan

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

var samples = []string{
	`{"a":[1,-0.5e+3,true,false,null,{},[]],"b":{"c":"d\"\\\/\b\f\n\r\t"},"\u0061b":"\u00e9\ud83d\ude00é"}`,
	`{"text":"{\"a\":\"\\\\\\\"\/\b\f\n\r\t\"}\\"}`,
	" [ { \"k\" : [ 0 , \"\" ] } ,\r\n\t1E2 ] ", `"text"`, `0`, `{"a":1,"a":2}`,
	``, ` `, `{`, `{"a"}`, `{"a":}`, `{"a":1,}`, `[1,]`, `[,]`, `{,}`, `[}`, `{]`, `01`, `-`, `1.`, `1e`, `.5`, `+1`, `nul`, `truex`,
	`"\x"`, `"\u12"`, `"\u1g34"`, "\"\n\"", `"`, `"\`, `1 2`, `{}{}`, "{}\x00", "\x00",
	strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
}

// build reads a value as encoding/json does.
func build(s *Scanner) any {
	switch s.Peek() {
	case '{':
		members := map[string]any{}
		for key := range s.Members() {
			members[key] = build(s)
		}
		return members
	case '[':
		elements := []any{}
		for range s.Elements() {
			elements = append(elements, build(s))
		}
		return elements
	case '"':
		twin, triplet := *s, *s
		if text := s.Value().Text(); string(twin.AppendText([]byte("+"))) == "+"+text && triplet.Text() == text && twin == *s && triplet == *s {
			return text
		}
		panic("the ways to read a text differ: " + s.text)
	}
	value := s.Value()
	if number := value.Scalar(); number != "" {
		return json.Number(number)
	}
	return map[Value]any{"true": true, "false": false}[value]
}

func agreesWithTheLibrary(t *testing.T, text string) {
	t.Helper()
	built, skipped := New(text), New(text)
	got := build(&built)
	for range skipped.Members() { // Unread members are skipped.
	}
	valid := json.Valid([]byte(text))
	if Valid(text) != valid || built.Valid() != valid || skipped.Valid() != valid {
		t.Fatalf("%.200q: valid is %v, %v when built and %v when skipped, want %v", text, Valid(text), built.Valid(), skipped.Valid(), valid)
	}
	if !valid {
		return
	}
	if whole := New(text); string(whole.Value()) != strings.TrimSpace(text) {
		t.Fatalf("%.200q is not read whole", text)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var want any
	if err := decoder.Decode(&want); err != nil {
		t.Fatal(err)
	}
	// Libraries differ in what they put in the place of a broken character.
	if encoded, _ := json.Marshal(want); utf8.ValidString(text) && !strings.ContainsRune(string(encoded), utf8.RuneError) && !reflect.DeepEqual(got, want) {
		t.Fatalf("%.200q: got %#v, want %#v", text, got, want)
	}
}

func TestDamagedTextsAreReadAsTheLibraryReadsThem(t *testing.T) {
	const alphabet = "{}[]\",:\\ \n01-+.eEutfn"
	random := rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		text := samples[random.IntN(3)]
		for range 1 + random.IntN(2) {
			at, letter := random.IntN(len(text)), random.IntN(len(alphabet))
			text = text[:at] + alphabet[letter:letter+random.IntN(2)] + text[at+random.IntN(2):]
		}
		agreesWithTheLibrary(t, text)
	}
}

func FuzzScanner(f *testing.F) {
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(agreesWithTheLibrary)
}

func TestEscapesAreReadAtEveryPlaceInAWord(t *testing.T) {
	pieces := []string{`\"`, `\"`, `\"`, `\"`, `\"`, "a", "a", "bc", "def", "ghijklm", "é", "\x7f", `\\`, `\n`, `\u0022`}
	random := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		text, kinds := `"`, len(pieces)-random.IntN(2)*3
		for range random.IntN(30) {
			text += pieces[random.IntN(kinds)]
		}
		agreesWithTheLibrary(t, text+[]string{`"`, `"        `, `\"`, "\t\"        ", `\`}[random.IntN(5)])
	}
}

func TestOneOddByteAnywhereMakesATextNotPlain(t *testing.T) {
	for length := range 26 {
		plain := strings.Repeat("a ~", 9)[:length]
		if !IsPlain(plain) {
			t.Errorf("%q is not plain", plain)
		}
		for at := range length {
			for _, odd := range []string{`"`, `\`, "\x00", "\x1f", "\x80", "\xff"} {
				if text := plain[:at] + odd + plain[at+1:]; IsPlain(text) {
					t.Errorf("%q is plain", text)
				}
			}
		}
	}
}

func TestKeysOfEveryLengthAreReadWhateverSurroundsThem(t *testing.T) {
	for length := range 20 {
		for _, ending := range []string{`":`, `" :`, `": `, `\"":`, `\u0041":`, `é":`, "\n\":", `"`, `":"`, `:`} {
			for _, padding := range []string{"", strings.Repeat(" ", 20)} {
				agreesWithTheLibrary(t, `{"`+strings.Repeat("k", length)+ending+`1}`+padding)
			}
		}
	}
}
