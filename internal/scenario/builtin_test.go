package scenario

import (
	"reflect"
	"testing"

	"github.com/leasesoak/leasesoak/configs"
)

func TestBuiltInScenariosLoadAndRoundTrip(t *testing.T) {
	for _, name := range configs.Names() {
		s, err := Load(name, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse("stored", s.YAML(), nil, nil)
		if err != nil || !reflect.DeepEqual(s, again) || s.Name != name || !s.Target.IsReference() {
			t.Errorf("%s: %v\n%s", name, err, s.YAML())
		}
	}
}
