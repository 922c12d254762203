// Package loadtest puts a gateway under load over the network, and checks every message that it delivers.
//
// One goroutine publishes, taking the channels in turn. So a message's number gives its channel and its place
// there, and the count of messages published says exactly what each reader should get.
//
// # What is measured
//
// Latency runs from when a message was due until a reader had read it, on the generator's clock. With a rate, messages are
// due on a fixed schedule, so a gateway that stalls is charged for every message that had to wait. Without one the
// gateway's queues are kept full, and latency mostly measures those. Percentiles come from an HDR histogram of every delivery.
//
// Deliveries are the copies that reached readers. Those to stalled readers are checked, but not counted or timed.
// Such readers read again at the end, and any that is still connected must then get every message.
//
// The gateway's CPU, memory and count of drops come from /metrics, and cover its whole process. The time of each drop comes from
// /api/stats, which lists only the latest, so after a large wave the list is shorter than the count.
// A stalled reader that the heartbeat closes counts as dropped, but under no limit.
//
// # Scenarios
//
//   - idle publishes one message to each channel at the end, to show that the readers are alive. Its CPU includes
//     giving back the memory that connecting took, so the steady cost needs a run of a few heartbeats.
//   - storm publishes once all readers are back. The gateway's CPU and the charts cover those messages, and not the storm.
//   - In greedy and crowd, the readers and the publisher are bystanders, and the latency is theirs. The greedy user stays
//     within every default limit, so kinds that run together divide its connections and patterns, and each is strongest alone.
package loadtest
