// Package v1alpha1 holds the apps.kruise.io/v1alpha1 types and the labels, annotations
// and conditions that Berth reads and writes. Defaults and validation live in the CRDs,
// which are generated from the markers on these types.
//
// +k8s:deepcopy-gen=package
// +groupName=apps.kruise.io
// +groupGoName=Apps
package v1alpha1
