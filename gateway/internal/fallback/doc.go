// Package fallback carries the JSON protocol where a WebSocket cannot be opened. Events go down in one event stream.
// What would go up the socket is cut into pieces, each a numbered POST, which any node passes to the stream's own.
//
// # Format
//
// A POST with no body opens the stream. The data of each of its events is one of these:
//
//	NODE.SECRET     first of all: the session's handle
//	[…]             events, as under sluice.batch
//	ping, a number  a ping or a mark, to be sent back as a line; of several numbers the last is enough
//	{…}             the end, with a close code
//
// Any other POST begins with a line of the handle, a space and a number that counts from 0. The rest is a piece of the
// client's lines: frames of commands, answers to pings, and "close". A line may go on in the next piece, and has the limits of a frame.
//
//	204       the session has the piece; replies come in the stream
//	400, 413  the first line is malformed, or the body is too large
//	404       no session has the handle
//	424       the session's node is gone, or cannot be reached: send it again
//	429       the session is behind, or an earlier try had not ended: send it again
//
// A number runs once, however often it is sent, so a client or a proxy may repeat a POST on any node.
// A piece may overtake one other, and waits for it. A larger hole closes the session.
//
// # Between nodes
//
// The handle names the session's node, so no sticky routing is needed. A piece goes there as an engine.Question.
// It may hold a token, so it is sealed with AES-GCM under a key that comes from the handle's secret, which Redis never sees.
// A large one is offered first, so that a made-up handle cannot send much through Redis.
package fallback
