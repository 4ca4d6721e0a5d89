// Package compat tests that the checkout still offers all that the released Berth does, and that it depends on no more
// than it should.
//
// Run it with -count=1, as make test-compat does. Go's test cache does not see changes outside this module.
package compat
