//! The Swing framework: graphs, routing, delivery and the actors that run them.
