// Package v1alpha1 holds the berth.dev/v1alpha1 types, and the labels and annotations with which Deployments,
// StatefulSets and DaemonSets are updated in place.
//
// +k8s:deepcopy-gen=package
// +groupName=berth.dev
// +groupGoName=Berth
package v1alpha1
