// Package socket makes a connection's reads and writes cheaper.
package socket
