package sqlqueue

import (
	"context"
	"fmt"
)

// EndHeld returns what ends a transaction that was held open, and closes its connection.
// That fails if the transaction has not lasted.
func EndHeld(conn Conn) func(context.Context) error {
	return func(ctx context.Context) error {
		defer conn.Disconnect()
		if err := conn.Rollback(ctx); err != nil {
			return fmt.Errorf("the transaction did not last: %w", err)
		}
		return nil
	}
}
