"""One module per `sgccca` command; see `sgccca.cli` for what each defines."""
