// Runs cert-manager's HTTP-01 solver, with the flags that its controller gives the solver's pods.
package main

import (
	"flag"
	"log"

	"github.com/cert-manager/cert-manager/pkg/issuer/acme/http/solver"
	"github.com/go-logr/logr"
)

func main() {
	var server solver.HTTP01Solver
	flag.IntVar(&server.ListenPort, "listen-port", 8089, "the port to listen on")
	flag.StringVar(&server.Domain, "domain", "", "the name that is challenged")
	flag.StringVar(&server.Token, "token", "", "the challenge's token")
	flag.StringVar(&server.Key, "key", "", "the answer to the challenge")
	flag.Parse()
	log.Fatal(server.Listen(logr.Discard()))
}
