// What the admin API says of people.

interface Person {
  id: string;
  name: string;
  admin: boolean;
  groups: string[];
  teams: string[];
  removed: boolean;
  confirmed_at: number;
  /** Set if the issuer cannot be asked about them, so that only signing in keeps their keys. */
  sign_in_by: number | null;
}

interface Me {
  admin: boolean;
  oidc: boolean;
  /** None for the holder of the admin token. */
  person: Person | null;
  budgets?: { team: string; period: string; usd: number; spent_usd: number }[];
}
