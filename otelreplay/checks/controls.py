"""The compliance controls that a check can give evidence for. Evidence alone does not prove compliance."""

RISK = "EU AI Act article 9"
OVERSIGHT = "EU AI Act article 14"
ROBUSTNESS = "EU AI Act article 15"
AGENCY = "OWASP LLM06:2025"
CONSUMPTION = "OWASP LLM10:2025"
TEVV = "NIST AI RMF TEVV"
COLORADO = "Colorado SB 24-205"
