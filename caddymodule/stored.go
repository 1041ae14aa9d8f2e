package caddymodule

// storedRoutes are the routes of stored responses and conversations.
var storedRoutes []route
