"""The measurements that lessons show. Each runs in a worker on a GPU; a `Study` names it."""
