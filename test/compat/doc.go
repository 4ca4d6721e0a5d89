// Package compat tests that the checkout still offers all that the released Berth does.
package compat
