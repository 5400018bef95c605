"""What every request passes through; ``deploy`` gives the order."""
