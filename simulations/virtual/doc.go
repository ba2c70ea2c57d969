// Package virtual runs whole cohorts in virtual time: the real coordinator, fsm,
// rollout and Raft, on a simulated network, disk and data plane. A seed gives a
// schedule of posts and faults; the cohort must stay safe through it, and recover
// once the faults end.
//
// It is all tests, because testing/synctest supplies the clock:
//
//	go test ./simulations/virtual -run Schedules -seed 1 -schedules 10000
package virtual
