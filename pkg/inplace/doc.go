// Package inplace changes the images, resources and metadata of running pods, for any workload controller.
//
// [Policy.Diff] says whether a change of template can go in place. [Updater.Start] takes the pod
// out of service through its InPlaceUpdateReady readiness gate, and [Updater.Advance], called
// whenever the pod changes or [Progress.NextAt] comes, applies the change after the grace period
// and returns the pod to service once the kubelet runs it. [Policy.Inspect] says, without any
// I/O, whether Advance has work. How many pods to update at once is the caller's decision.
//
// # The steps of an update
//
// Each step is one patch, and an update skips the steps that it does not need. A change of
// image takes three writes, and a change of metadata that restarts nothing takes one.
//
//  1. Drain: close the readiness gate, and park the change in an annotation. Then wait for the grace period.
//  2. Resize: give the containers their new CPU and memory.
//  3. Apply: write the images and the metadata, and record which instance of each container was running.
//     Then wait until the kubelet reports that the containers run the new spec.
//  4. Open the gate. With [Target.OpenEarly] it opens once the old containers are gone, and a further
//     write ends the update.
//
// If the containers have launch priorities, steps 2 and 3 repeat for each priority, the highest first.
//
// All state is on the pod, in the annotations that OpenKruise uses. If they are lost, the
// update goes on from the revision's template.
package inplace
