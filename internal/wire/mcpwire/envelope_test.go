package mcpwire

import (
	"strings"
	"testing"
)

func TestBlocksBeforeTheTextShareOneBuffer(t *testing.T) {
	text := `{"result":{"content":[` + strings.Repeat(`{"text":"no","type":"output_text"},`, 1000) + `{"text":"a\n","type":"text"},{"type":"text","text":"b"}]}}`
	allocations := testing.AllocsPerRun(1, func() {
		message := envelope{result: result{wantsText: true}}
		if !message.parse(text) || string(message.result.text) != "a\n" {
			t.Errorf("read %q", message.result.text)
		}
	})
	if allocations > 5 {
		t.Errorf("%v allocations", allocations)
	}
}
