package bridge

// PingEvery lets a test do without the wait for a ping.
var PingEvery = &pingEvery

// Vector lets tests call all the methods of what Open returns.
type Vector = *vector
