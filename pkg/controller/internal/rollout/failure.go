package rollout

// Failure is why something cannot be done. The zero value is none.
type Failure struct {
	Reason, Message string
}

// Exists is false for the zero value.
func (f Failure) Exists() bool { return f != Failure{} }

// Failures are the outcome of a plan's actions. Conflicts are not among them.
type Failures struct {
	Scale, Update Failure
	// Definite is one of them that trying again will not cure. The others get the workload's patience.
	Definite Failure
}
