"""The benchmark of gymbridge against its peers. bench/run.sh runs it, on Linux."""
