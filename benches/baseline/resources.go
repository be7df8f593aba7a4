package main

import (
	"fmt"
	"time"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routing "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcher "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

const tableName = "local_route"

type route struct {
	host, path  string
	backendPort uint32
}

func resources(routes []route, port uint32) map[resource.Type][]types.Resource {
	table := &routing.RouteConfiguration{Name: tableName, IgnorePortInHostMatching: true}
	hosts := map[string]*routing.VirtualHost{}
	clusters := make([]types.Resource, 0, len(routes))
	assignments := make([]types.Resource, 0, len(routes))
	for index, entry := range routes {
		name := fmt.Sprintf("s%d.default.svc.cluster.local.-80", index)
		clusters = append(clusters, edsCluster(name))
		assignments = append(assignments, assignment(name, entry.backendPort))
		host, known := hosts[entry.host]
		if !known {
			host = &routing.VirtualHost{Name: entry.host, Domains: []string{entry.host}}
			hosts[entry.host] = host
			table.VirtualHosts = append(table.VirtualHosts, host)
		}
		host.Routes = append(host.Routes, forward(entry.path, name))
	}
	return map[resource.Type][]types.Resource{
		resource.ClusterType:  clusters,
		resource.EndpointType: assignments,
		resource.ListenerType: {httpListener(port)},
		resource.RouteType:    {table},
	}
}

func ads() *core.ConfigSource {
	return &core.ConfigSource{ResourceApiVersion: core.ApiVersion_V3, ConfigSourceSpecifier: &core.ConfigSource_Ads{}}
}

func loopback(port uint32) *core.Address {
	socket := &core.SocketAddress{Address: "127.0.0.1", PortSpecifier: &core.SocketAddress_PortValue{PortValue: port}}
	return &core.Address{Address: &core.Address_SocketAddress{SocketAddress: socket}}
}

func packed(message proto.Message) *anypb.Any {
	result, err := anypb.New(message)
	check(err)
	return result
}

func edsCluster(name string) *cluster.Cluster {
	return &cluster.Cluster{
		Name:                 name,
		ConnectTimeout:       durationpb.New(5 * time.Second),
		ClusterDiscoveryType: &cluster.Cluster_Type{Type: cluster.Cluster_EDS},
		EdsClusterConfig:     &cluster.Cluster_EdsClusterConfig{EdsConfig: ads()},
	}
}

func assignment(name string, port uint32) *endpoint.ClusterLoadAssignment {
	host := &endpoint.LbEndpoint{HostIdentifier: &endpoint.LbEndpoint_Endpoint{Endpoint: &endpoint.Endpoint{Address: loopback(port)}}}
	return &endpoint.ClusterLoadAssignment{
		ClusterName: name,
		Endpoints:   []*endpoint.LocalityLbEndpoints{{LbEndpoints: []*endpoint.LbEndpoint{host}}},
	}
}

func forward(path, clusterName string) *routing.Route {
	get := &matcher.StringMatcher{MatchPattern: &matcher.StringMatcher_Exact{Exact: "GET"}}
	return &routing.Route{
		Name: path + "-GET",
		Match: &routing.RouteMatch{
			PathSpecifier: &routing.RouteMatch_Prefix{Prefix: path},
			Headers:       []*routing.HeaderMatcher{{Name: ":method", HeaderMatchSpecifier: &routing.HeaderMatcher_StringMatch{StringMatch: get}}},
		},
		Action: &routing.Route_Route{Route: &routing.RouteAction{ClusterSpecifier: &routing.RouteAction_Cluster{Cluster: clusterName}}},
	}
}

func httpListener(port uint32) *listener.Listener {
	connections := &manager.HttpConnectionManager{
		StatPrefix:     "http",
		RouteSpecifier: &manager.HttpConnectionManager_Rds{Rds: &manager.Rds{ConfigSource: ads(), RouteConfigName: tableName}},
		HttpFilters:    []*manager.HttpFilter{{Name: "router", ConfigType: &manager.HttpFilter_TypedConfig{TypedConfig: packed(&router.Router{})}}},
	}
	filter := &listener.Filter{Name: "http", ConfigType: &listener.Filter_TypedConfig{TypedConfig: packed(connections)}}
	return &listener.Listener{Name: "listener_0", Address: loopback(port), FilterChains: []*listener.FilterChain{{Filters: []*listener.Filter{filter}}}}
}
