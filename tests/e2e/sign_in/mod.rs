//! Signing in with OpenID Connect, and what each role may do.
