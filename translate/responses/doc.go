// Package responses holds the wire types of the OpenAI Responses API.
//
// Decoding is strict about types and names the place of a fault, but ignores
// unknown fields. Encoding writes every field that a strict client requires,
// zeros and empty arrays included. Long strings stay spans of the decoded
// buffer, as package rawjson explains.
package responses
