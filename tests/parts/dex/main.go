// Command dex runs Dex's OpenID Connect server for the tests, with one client and a user who needs no password.
// Dex's own command also links its SQL, etcd and Kubernetes stores, which the tests have no use for.
package main

import (
	"context"
	"flag"
	"net/http"

	"github.com/dexidp/dex/server"
	"github.com/dexidp/dex/storage"
	"github.com/dexidp/dex/storage/memory"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
)

func main() {
	address := flag.String("address", "", "the address to listen on, which is also the issuer's")
	certificate := flag.String("certificate", "", "the PEM file with the server's certificate and key")
	web := flag.String("web", "", "the directory with Dex's pages")
	secret := flag.String("client-secret", "", "the secret of the client `shop`")
	flag.Parse()

	logger := logrus.New()
	client := storage.Client{ID: "shop", Secret: *secret, RedirectURIs: flag.Args()}
	store := storage.WithStaticClients(memory.New(logger), []storage.Client{client})
	store = storage.WithStaticConnectors(store, []storage.Connector{{ID: "mock", Type: "mockCallback", Name: "Mock"}})
	dex, err := server.NewServer(context.Background(), server.Config{
		Issuer:             "https://" + *address,
		Storage:            store,
		SkipApprovalScreen: true,
		Web:                server.WebConfig{Dir: *web},
		Logger:             logger,
		PrometheusRegistry: prometheus.NewRegistry(),
	})
	if err != nil {
		logger.Fatal(err)
	}
	logger.Fatal(http.ListenAndServeTLS(*address, *certificate, *certificate, dex))
}
