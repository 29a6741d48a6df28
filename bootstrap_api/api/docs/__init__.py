"""`/docs`: the OpenAPI description of `/v1`, and a page that is made from it."""
