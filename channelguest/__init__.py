"""An oslo.messaging driver for guests that hold no broker password."""
