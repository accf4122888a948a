"""The stress test of "Ranking vs. Assignment": how far do the metrics move if scores are only
reshaped? It fits two numbers to fixed scores, and never touches the method that gave them."""
