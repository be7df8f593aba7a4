package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

// scripts/conformance passes the suite's flags.
func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
