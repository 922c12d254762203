// Package auth turns a token into an identity: who the client is, and which channels it may use.
//
// An identity has the token's own grants and those that the settings add. A placeholder in those stands for exactly a claim's
// text. Two rules keep one user out of another's channels: a value that holds a character next to its placeholder
// grants nothing (policy.go), and grants that could name one channel for different people are refused (clash.go).
//
// An identity remembers which key let it in, so that it can be judged again after a reload without its token.
//
// No error or log line of this package holds any part of a token or of a secret.
//
// Other programs may rely on Sign, Token and Grants. All else is exported for the gateway, and may change.
//
// # Lock order
//
// There are three locks, and none is held while another is taken, across a fetch, or while the Logger is called.
// Verifier.mu orders Reload and Close. remoteKeys.mu guards the state of fetching, and of the methods of a Verifier
// only Verify takes it. tokenCache.mu is for VerifyCached. The others take no lock, and an Identity has none.
// Verify may wait for a fetch, and Reload and Close for a cancelled one to end: call them under no lock that a session needs.
package auth
