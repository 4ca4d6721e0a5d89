// Package forecast puts a plan of any kind into the terms that the preview packages publish: a report on each pod, and
// the waves of a whole rollout. It has no client and no clock.
package forecast
