// Package translate turns a Responses request into chat requests, and chat
// chunks into Responses events. It does no I/O.
//
// A [Prompt] is a conversation in a form that no provider has shaped yet: items
// are checked, mended and unsealed once, and then written in any dialect. A
// [Round] reads one upstream reply. It writes to a [Stream], which alone numbers
// items and events and builds the response, so that deltas, done events and the
// terminal response cannot disagree.
//
// A round's output joins the prompt as items, by the same code that reads a
// client's replay of them. That is what keeps the upstream's prefix stable.
package translate
