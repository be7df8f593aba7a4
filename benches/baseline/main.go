// This program is the benchmark's baseline: an ADS server on go-control-plane that rebuilds and sets its snapshot at
// each change, as Kusk, Contour and Envoy Gateway do.
//
// It reads one command per line from stdin:
//
//	<index> <host> <path> <backend port>   sets a route, which has an EDS cluster of its own
//	publish                                rebuilds the snapshot, and prints a line
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/sotw/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

const fleet = "edge.default"

type byCluster struct{}

func (byCluster) ID(node *core.Node) string { return node.GetCluster() }

func main() {
	address := flag.String("xds", "127.0.0.1:18000", "where Envoys connect")
	port := flag.Uint("port", 8080, "where Envoys listen")
	flag.Parse()

	ctx := context.Background()
	snapshots := cache.NewSnapshotCache(true, byCluster{}, nil)
	grpcServer := grpc.NewServer(grpc.MaxRecvMsgSize(32 << 20))
	discovery.RegisterAggregatedDiscoveryServiceServer(grpcServer, server.NewServer(ctx, snapshots, nil, sotw.WithOrderedADS()))
	listener, err := net.Listen("tcp", *address)
	check(err)
	go func() { check(grpcServer.Serve(listener)) }()

	var routes []route
	version := 0
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if lines.Text() != "publish" {
			var index int
			var entry route
			_, err := fmt.Sscan(lines.Text(), &index, &entry.host, &entry.path, &entry.backendPort)
			check(err)
			if index == len(routes) {
				routes = append(routes, entry)
			}
			routes[index] = entry
			continue
		}
		version++
		snapshot, err := cache.NewSnapshot(strconv.Itoa(version), resources(routes, uint32(*port)))
		check(err)
		check(snapshots.SetSnapshot(ctx, fleet, snapshot))
		fmt.Println("published")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
