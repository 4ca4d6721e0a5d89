// Package inplace changes the images, resources and metadata of running pods, for any workload controller.
//
// [Policy.Diff] says whether a change of template can go in place. [Updater.Start] takes the pod
// out of service through its InPlaceUpdateReady readiness gate, and [Updater.Advance], called
// whenever the pod changes or [Progress.NextAt] comes, applies the change after the grace period
// and returns the pod to service once the kubelet runs it. [Policy.Inspect] says, without any
// I/O, whether Advance has work. How many pods to update at once is the caller's decision.
//
// All state is on the pod, in the annotations that OpenKruise uses. If they are lost, the
// update goes on from the revision's template.
package inplace
