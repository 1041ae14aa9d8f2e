package dialect

import (
	"encoding/json"
	"slices"
	"strings"
)

// levels are the reasoning efforts that clients ask for, lowest first.
var levels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"}

// Effort returns the body fields for the known effort nearest to the one asked
// for, the higher of two that are as near. A request to think never becomes
// "none". No effort, or one that is not on the scale, yields no fields.
func (d *Dialect) Effort(effort string) []Field {
	asked := slices.Index(levels, strings.ToLower(effort))
	if asked < 0 {
		return nil
	}
	lowest := min(asked, 1)
	for distance := range levels {
		for _, i := range [...]int{asked + distance, asked - distance} {
			if i < lowest || i >= len(levels) {
				continue
			}
			if fields, ok := d.Efforts[levels[i]]; ok {
				return fields
			}
		}
	}
	return nil
}

// efforts is the table of a row.
type efforts = map[string][]Field

// graded sends each of the space-separated levels as reasoning_effort.
func graded(names string) efforts {
	return spelled(names, "reasoning_effort", `"%"`)
}

// spelled sends each of the space-separated levels in one field, whose value
// has the level in place of any %.
func spelled(names, field, value string) efforts {
	table := efforts{}
	for level := range strings.FieldsSeq(names) {
		table[level] = []Field{{field, json.RawMessage(strings.ReplaceAll(value, "%", level))}}
	}
	return table
}

// switched adds a field that turns thinking off for "none" and on for the
// levels of table.
func switched(field, off, on string, table efforts) efforts {
	for level, fields := range table {
		table[level] = append(fields, Field{field, json.RawMessage(on)})
	}
	table["none"] = []Field{{field, json.RawMessage(off)}}
	return table
}
