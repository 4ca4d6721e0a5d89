// Package rollout decides how the pods of a workload of any kind get to a revision. It has no client and no clock.
//
// A kind's planner describes its workload in a Workload, has that classify the pods, and chooses a Goal. A Rollout
// then gives each old pod a Route and puts the pods in a Queue. Each pod in turn passes the gates, or gets a Wait.
// Every Action and Wait goes into a Builder, which owns the Budget.
//
// Any subset of a plan's actions keeps the budget, so they may run in any order, fail or be left for the next plan.
package rollout
