package sqlqueue

import "slices"

// row is values by name, as text. Of two with one name the later counts. Rows are shared, so none is changed.
type row struct {
	fields []Field
	// cells has a value for each field. Nil is NULL.
	cells [][]byte
}

func (r row) lookUp(name string) (value []byte, returned bool) {
	for i := len(r.cells) - 1; i >= 0; i-- {
		if r.fields[i].Name == name {
			return r.cells[i], true
		}
	}
	return nil, false
}

// value is nil both for NULL and for a column that is not there.
func (r row) value(name string) []byte {
	value, _ := r.lookUp(name)
	return value
}

func (r row) text(name string) string { return string(r.value(name)) }

func (r row) allNull() bool {
	return !slices.ContainsFunc(r.cells, func(cell []byte) bool { return cell != nil })
}

func (r row) isNull(name string) bool {
	value, returned := r.lookUp(name)
	return returned && value == nil
}

// with returns a row that also has the later one's values.
func (r row) with(later row) row {
	if len(r.cells) == 0 {
		return later
	}
	return row{slices.Concat(r.fields, later.fields), slices.Concat(r.cells, later.cells)}
}

func (r row) isSameTask(other row) bool {
	same := func(name string) bool { return r.value(name) != nil && r.text(name) == other.text(name) }
	return same("id") || same("key")
}

func (r *Reply) row(number int) row { return row{r.Fields, r.Rows[number]} }
