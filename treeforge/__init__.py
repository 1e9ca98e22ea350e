"""Fast, exact decision trees and random forests."""
