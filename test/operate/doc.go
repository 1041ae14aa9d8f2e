// Package operate tests what operators rely on: the subcommands, metrics,
// traces, the log, and the configurations in the manual.
package operate
