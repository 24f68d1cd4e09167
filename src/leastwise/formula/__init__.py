"""Model formulas: text to expression trees and back. Nothing in a formula is ever executed."""
