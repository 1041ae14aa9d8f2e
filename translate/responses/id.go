package responses

import (
	"strconv"
	"strings"
)

const (
	responsePrefix = "resp_"
	// stemLength is the length of a response id after its prefix.
	stemLength = 32
)

// ItemID returns the id of the item at index in a response. The id names the
// response, so a stored item is found with no index of its own.
func ItemID(t ItemType, responseID string, index int) string {
	return t.idPrefix() + "_" + strings.TrimPrefix(responseID, responsePrefix) + strconv.FormatInt(int64(index), 16)
}

// ResponseIDOf undoes [ItemID].
func ResponseIDOf(itemID string) (responseID string, index int, ok bool) {
	_, rest, _ := strings.Cut(itemID, "_")
	if len(rest) <= stemLength {
		return "", 0, false
	}
	n, err := strconv.ParseUint(rest[stemLength:], 16, 31)
	return responsePrefix + rest[:stemLength], int(n), err == nil
}

func (t ItemType) idPrefix() string {
	switch t {
	case Message:
		return "msg"
	case Reasoning:
		return "rs"
	case WebSearchCall:
		return "ws"
	case Compaction:
		return "cmp"
	case FunctionCall:
		return "fc"
	case FunctionCallOutput:
		return "fco"
	case CustomToolCall:
		return "ctc"
	case ToolSearchCall:
		return "tsc"
	case ApplyPatchCall:
		return "apc"
	case ShellCall:
		return "sh"
	case LocalShellCall:
		return "lsh"
	}
	return "item"
}
