"""The vocabulary that every interpreter shares: operations, values, sizes and programs."""
