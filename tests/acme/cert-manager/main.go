// Runs cert-manager's controllers. Its own command is a Go module that is not published, so this one takes its place.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/cert-manager/cert-manager/pkg/controller"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmechallenges"
	_ "github.com/cert-manager/cert-manager/pkg/controller/acmeorders"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/gateways"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificate-shim/ingresses"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/acme"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/acme"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// The only argument is the address of the DNS server that resolves the challenged names.
func main() {
	options := controller.ContextOptions{Kubeconfig: os.Getenv("KUBECONFIG")}
	options.HTTP01SolverImage = "acmesolver"
	options.HTTP01SolverNameservers = os.Args[1:]
	options.DNS01CheckRetryPeriod = time.Second
	options.MaxConcurrentChallenges = 10
	options.EnableGatewayAPI = true
	factory := must(controller.NewContextFactory(context.Background(), options))

	for _, build := range controller.Known() {
		built := must(build(factory))
		go func() { log.Fatal(built.Run(1, context.Background())) }()
	}
	shared, never := must(factory.Build()), make(chan struct{})
	shared.SharedInformerFactory.Start(never)
	shared.KubeSharedInformerFactory.Start(never)
	shared.HTTP01ResourceMetadataInformersFactory.Start(never)
	shared.GWShared.Start(never)
	<-never
}
