// A web service that answers in JSON. It prints its port.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
)

func list(answer http.ResponseWriter, request *http.Request) {
	items := make([]map[string]any, 100)
	for id := range items {
		items[id] = map[string]any{"id": id, "path": request.URL.Path}
	}
	json.NewEncoder(answer).Encode(items)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	log.Fatal(http.Serve(listener, http.HandlerFunc(list)))
}
