//go:build !linux

package faketime

import "errors"

func watchReads(string) (func() bool, error) { return nil, errors.ErrUnsupported }
