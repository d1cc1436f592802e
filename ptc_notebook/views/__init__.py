"""A record as text, HTML and widgets. A view's buttons call the callbacks that it is handed."""
