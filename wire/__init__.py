"""Request, reply and event bodies, shared by the server and the client."""
